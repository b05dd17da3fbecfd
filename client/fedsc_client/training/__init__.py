"""The site's part in a training job. It loads torch only when such a job comes."""
