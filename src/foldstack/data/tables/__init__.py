"""Reading one table from a file, however it was saved, into typed columns."""
