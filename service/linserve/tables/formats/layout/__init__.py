"""Where the table is in a delimited file or a worksheet: under titles and a header, over footnotes, around totals."""
