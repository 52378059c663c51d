type: tar
path: ???
fields: null # such as {image: [jpg, png], label: cls}; else the extensions
