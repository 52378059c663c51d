from from_a_bucket import read_table

read_table("gs", anonymous=True)
