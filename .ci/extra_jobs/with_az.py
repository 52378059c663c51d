from from_a_bucket import read_table

read_table("az", anonymous=True, account_name="account")
