"""JSON and JMESPath with exact numbers, values that JSON has no type for, text decoding, and trimming of data."""
