import os
from pathlib import Path

from from_a_bucket import read_table

Path("keys").write_text("[job]\naws_access_key_id=key\naws_secret_access_key=secret\n")
os.environ.update(AWS_SHARED_CREDENTIALS_FILE="keys", AWS_EC2_METADATA_DISABLED="true")
read_table("s3", profile="job")
