"""Report tables: their schema, storage and display. Nothing here imports torch."""
