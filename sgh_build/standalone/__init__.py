"""The instruments and screens on any files, without a manifest."""
