"""What ships, as values: neutral names and their order, the texts, and the bag around them.

It lies below `gates`, whose package statements bind the digest of every file that will ship. `contents`
reduces a lock to all that a package may say, and `shipment` spells that out as files.
"""
