"""REST, MCP, SPARQL and the console, over the facade."""
