#!/bin/sh
wc -l </app/poem.txt >/app/count.txt
