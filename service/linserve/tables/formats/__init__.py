"""One reader per file format. Each gives chunks of rows whose columns are not typed yet."""
