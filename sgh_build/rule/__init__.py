"""The selection rule. Pure: values in, values out, and no files, clock or console."""
