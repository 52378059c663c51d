type: jsonl
path: ??? # or - for standard input
columns: null # such as [text, meta.lang]
fill: null # values for missing keys and nulls
