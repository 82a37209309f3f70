"""Source code as definitions: finding those that matter to an item, and putting new ones in place."""
