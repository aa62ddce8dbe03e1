"""What an instrument, screen, generator or overlay must declare and do.

`declaration` is cheap to import and says what a part is. `interfaces` says how it is called, on arrays, and
`outside` holds another package's part to that. The other modules find and load pretrained models.
"""
