"""Excel workbooks. fastexcel reads the values; formats and merged ranges, which it drops, are read here."""
