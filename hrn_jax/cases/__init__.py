"""What a case, a term, a name, a label and a prediction are."""
