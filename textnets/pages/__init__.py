"""What every HTML page and picture shares."""
