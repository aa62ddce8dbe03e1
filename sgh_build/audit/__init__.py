"""The audit: that the bytes are those on record, the numbers come from the pixels, and the choice from the rule."""
