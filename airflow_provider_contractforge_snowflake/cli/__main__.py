from . import main

main(prog_name="contractforge-snowflake")
