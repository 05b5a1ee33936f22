# The data is nycflights13, published under CC0: https://github.com/machow/nycflights13
name: flights
description: Every flight that left New York in 2013, from CSV files to delays by airline and by weather.
environments:
  snowflake: environment.yaml
defaults:
  catalog: NYCFLIGHTS
  schemas: {bronze: BRONZE, silver: SILVER, gold: GOLD}
  schema_policy: additive_only
schedule:
  cron: "0 6 * * *"
  timezone: America/New_York
  max_concurrent_runs: 1
execution_order:
  - name: bronze_airlines
    contracts: {snowflake: contracts/bronze_airlines.ingestion.yaml}
  - name: bronze_flights
    contracts: {snowflake: contracts/bronze_flights.ingestion.yaml}
  - name: bronze_weather
    contracts: {snowflake: contracts/bronze_weather.ingestion.yaml}
  - name: silver_flights
    contracts: {snowflake: contracts/silver_flights.ingestion.yaml}
  - name: silver_weather
    contracts: {snowflake: contracts/silver_weather.ingestion.yaml}
  - name: gold_airline_months
    contracts: {snowflake: contracts/gold_airline_months.ingestion.yaml}
  - name: gold_weather_delays
    contracts: {snowflake: contracts/gold_weather_delays.ingestion.yaml}
