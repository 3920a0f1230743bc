"""Host-side companions of the language."""
