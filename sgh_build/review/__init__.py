"""What a signer opens in a browser: the review page, and the blind test.

- `writing`: the `review` command. `blind`: `review --blind`.
- `page_data`: the data that a page is given. `finals` makes that of each image, and `values` its metrics.
- `pixels`: reads the images, and checks each against the lock.
- `folder`: joins the data with the scripts and style in `page/`, and writes the folder.

What comes back from a page is read by `gates.answer_file` and recorded by `gates.importing`.
"""
