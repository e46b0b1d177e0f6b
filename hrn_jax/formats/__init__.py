"""Reading and writing files of cases and predictions."""
