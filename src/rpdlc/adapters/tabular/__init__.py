"""Reading tables: delimited text, Parquet, workbooks and tables in memory."""
