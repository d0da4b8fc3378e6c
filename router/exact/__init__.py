"""JSON and JMESPath that keep every digit of a number."""
