from tqdm import tqdm

from cot.storage import downloads


def run_download() -> None:
    """Download large models' published outputs, 26 MB, into the user cache.

    After that, every run includes the claims about those models.

    For example:
      cot download && cot check
    """
    for name in tqdm(downloads.load_registry(), unit="file", leave=False, delay=1):
        downloads.fetch_file(name)
    print(f"The published data is in {downloads.get_data_directory()}")
