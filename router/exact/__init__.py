"""Codecs that lose nothing unannounced: JSON and JMESPath with exact numbers, typed values, text and trimming."""
