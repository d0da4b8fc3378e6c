"""Makes governed calls. Every request to a provider goes through here."""
