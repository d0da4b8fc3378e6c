"""From words to the vocabulary's concepts, alike for an intent and for a spec."""
