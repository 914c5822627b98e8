"""From findings to what people read: terminal text, tables, figures and the report."""
