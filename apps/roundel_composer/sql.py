"""The composer's SQL."""

from roundel_store.statements import statements

SQL = statements(__file__)
