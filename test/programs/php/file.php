<?php
// Serves $KEY_FILE, which it opens for each request.
echo file_get_contents(getenv('KEY_FILE'));
