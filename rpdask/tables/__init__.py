"""The one reader of users' tables: CSV and its kin, Excel, Parquet and ARFF.

`reader` takes three steps. A module of `formats` gives a `Grid` of typed cells, `roles` gives each
column its role, and `building` makes the `Table`. `sample_sheet` then joins a second file of
labels. New rows for a fitted model go through `alignment` and `preparation`.
"""
