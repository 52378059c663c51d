"""What plugins build file formats from: `pipelines.Files`, and the sources that it makes."""
