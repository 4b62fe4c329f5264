"""The one path from a user's file to rows: sources, then a layout, then records, then examples."""
