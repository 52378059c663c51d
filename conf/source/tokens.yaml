type: tokens
path: ??? # a file, folder or glob of .bin or .npy files, or Megatron's prefix
window: null # the tokens of a sample; or set unit: document
dtype: null # for files without a header, such as uint16 for nanoGPT's
eos: null # the id that ends a document, to keep documents apart
