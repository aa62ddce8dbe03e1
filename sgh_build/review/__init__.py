"""What a signer opens in a browser: the review page, and the blind test.

`questions`, `finals` and `values` turn a build into the values of `model`. `html` joins them with the
files in `page/`, and `folder` puts the result in place. What comes back is read by `gates.returned`.
"""
