# @package _global_
# DPR's questions, with the text of their passages
defaults:
  - override /loader: training

source:
  type: jsonl
  root: ??? # holds biencoder-nq-train.json, biencoder-nq-dev.json and psgs_w100.tsv, at any depth
  path: "**/biencoder-*" # among several data sets, such as biencoder-nq-*
  by_split: true
  columns: [question, answers, positive_ctxs, hard_negative_ctxs]
decode:
  positives:
    type: lookup
    from: positive_ctxs.passage_id
    source: {type: tsv, path: "${source.root}/**/psgs_w100.tsv*", quoting: csv}
    key: id
    column: text
  hard_negatives:
    type: lookup
    from: hard_negative_ctxs.passage_id
    source: ${..positives.source}
    key: id
    column: text
transforms:
  select:
    fields: [question, answers, positives, hard_negatives]
