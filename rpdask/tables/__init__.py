"""The one reader of users' tables: CSV and its kin, Excel, Parquet and ARFF.

A file becomes a `Sheet` of named columns (`sources`, `delimited`, `layout`), whose cells become
numbers (`cells`), and whose columns get their roles (`reader`, `alignment`).
"""
