# Give `path`, or for parallel files `fields: {en: train.en, hi: train.hi}`.
type: text
encoding: null # UTF-8, unless a byte order mark says otherwise
