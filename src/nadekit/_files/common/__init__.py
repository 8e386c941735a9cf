"""What all the readers share: sources, messages, names, blanks and chunks."""
