"""The one door to every provider."""
