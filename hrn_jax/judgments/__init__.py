"""From a court's document to a case."""
