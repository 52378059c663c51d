"""One module for each kind of data. Each turns a look at the files into a draft."""
