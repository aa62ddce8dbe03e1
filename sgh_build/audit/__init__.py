"""The audit: the bytes are those on record, the numbers come from the pixels, the choice from the rule."""
