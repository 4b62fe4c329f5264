"""Raw text to arrays, from saved vocabularies."""
