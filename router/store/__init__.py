"""Tables and transactions. Upper layers open a transaction and pass it down."""
