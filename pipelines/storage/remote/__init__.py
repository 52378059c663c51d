"""Files in object stores and on web servers. The requests and the cache are the fetcher's."""
