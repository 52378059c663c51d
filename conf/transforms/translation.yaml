tokenize:
  tokenizer: bytes # or a Hugging Face name or file
  fields: [source, target]
pad: {}
