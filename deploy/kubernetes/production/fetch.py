"""Copy everything under the S3 prefix in TRAINING_DATA to the folder given: a recipe must be a local file."""

import os
import sys
from pathlib import Path

from obstore.store import S3Store

location = os.environ["TRAINING_DATA"]
# Plain HTTP applies only to an endpoint that was written as http://. The time-out covers a whole download.
bucket = S3Store.from_url(location, client_options={"allow_http": True, "timeout": "1h"})
# Consoles mark a folder with an empty object.
keys = [entry["path"] for entry in bucket.list().collect() if entry["size"]]
if not keys:
    sys.exit(f"There is nothing under {location}. Put recipes and their data there, or change TRAINING_DATA.")
for key in keys:
    path = Path(sys.argv[1], key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(bucket.get(key).stream())
print(f"Copied {len(keys)} files from {location}.")
