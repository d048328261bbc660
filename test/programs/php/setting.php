<?php
// Serves a variable that the pool's configuration sets.
echo getenv('WORD');
